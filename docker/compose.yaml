# From the project's root: mkdir -p runs && docker compose -f docker/compose.yaml run --rm train
x-shared: &shared
  image: arl-disentangle
  build: {context: .., dockerfile: docker/Dockerfile}
  init: true
  stop_signal: SIGINT  # which ros2 launch passes on, so that the run is saved
  stop_grace_period: 15s
  shm_size: 512m

services:
  train:
    <<: *shared
    network_mode: none
    volumes: [../runs:/home/ubuntu/runs, cache:/home/ubuntu/.cache]

  rviz:
    <<: *shared
    network_mode: none
    command: [ros2, launch, iiwa_bringup, train_sim.launch.py, "rviz:=true"]
    environment: [DISPLAY]
    volumes: [../runs:/home/ubuntu/runs, cache:/home/ubuntu/.cache, /tmp/.X11-unix:/tmp/.X11-unix:ro]

  # A shell with what a robot's driver needs: the host's network, real-time priority and the gripper's port.
  deploy:
    <<: *shared
    profiles: [robot]
    network_mode: host
    command: [bash]
    stdin_open: true
    tty: true
    ulimits: {rtprio: 99, memlock: -1}
    devices: ["${GRIPPER_PORT:-/dev/ttyUSB0}"]
    group_add: [dialout]
    volumes: [../runs:/home/ubuntu/runs, cache:/home/ubuntu/.cache]

volumes:
  cache:
