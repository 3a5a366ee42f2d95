# From the project's root:
#   mkdir -p runs trials && export ARL_USER=$(id -u):$(id -g)
#   docker compose -f docker/compose.yaml run --rm train
x-shared: &shared
  image: arl-disentangle
  build: {context: .., dockerfile: docker/Dockerfile}
  user: "${ARL_USER:-1000:1000}"  # who owns runs and trials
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

  # On the host's network, with the gripper's port: POLICY=runs/mine ROBOT=runs/lab.yaml docker compose ... run deploy
  deploy:
    <<: *shared
    profiles: [robot]
    network_mode: host
    command: [ros2, launch, iiwa_bringup, deploy_real.launch.py, "policy:=${POLICY:-}", "robot:=${ROBOT:-}"]
    environment:
      # Fast DDS would take the driver to share this container's /dev/shm, discover it, and then get no data.
      - FASTDDS_BUILTIN_TRANSPORTS=UDPv4
      - ROS_DOMAIN_ID
    stdin_open: true
    tty: true
    ulimits: {rtprio: 99, memlock: -1}
    devices: ["${GRIPPER_PORT:-/dev/ttyUSB0}"]
    group_add: [dialout]
    volumes:
      - ../runs:/home/ubuntu/runs
      - ../trials:/home/ubuntu/trials
      - cache:/home/ubuntu/.cache
      - state:/home/ubuntu/.local  # the gripper's calibration

volumes:
  cache:
  state:
