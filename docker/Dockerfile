# The whole project on a full ROS 2 Jazzy. Build from the project's root: docker compose -f docker/compose.yaml build
FROM ros:jazzy-ros-base
SHELL ["/bin/bash", "-o", "pipefail", "-c"]

# The keys ending in -pip are left to the virtual environment below, where torch is the CPU build.
WORKDIR /opt/arl
COPY src/arl_interfaces/package.xml src/arl_interfaces/
COPY src/arl_common/package.xml src/arl_common/
COPY src/arl_policy/package.xml src/arl_policy/
COPY src/iiwa_bringup/package.xml src/iiwa_bringup/
COPY src/rade_sim/package.xml src/rade_sim/
COPY src/sake_gripper_driver/package.xml src/sake_gripper_driver/
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ros-jazzy-kuka-driver-interfaces \
    && rosdep update --rosdistro jazzy \
    && rosdep install --default-yes --rosdistro jazzy --ignore-src --from-paths src \
        --skip-keys "$(grep -ohE '[A-Za-z0-9-]+-pip' src/*/package.xml | xargs)" \
    && rm -rf /var/lib/apt/lists/*

# The base image's user `ubuntu` has the number 1000. A container may run under any other number, so the home
# folder is open to all, and HOME and USER stand in for the account that such a number lacks.
RUN install -d -o ubuntu -g ubuntu /opt/venv \
    && chown -R ubuntu:ubuntu /opt/arl \
    && install -d -m 777 /home/ubuntu /home/ubuntu/{runs,trials,.cache,.local,.ros}
USER 1000:1000
ENV PATH=/opt/venv/bin:$PATH HOME=/home/ubuntu USER=ubuntu
RUN python3 -m venv --system-site-packages /opt/venv \
    && pip install --no-cache-dir --index-url https://download.pytorch.org/whl/cpu "torch==2.10.0"

# Running colcon from that environment makes the nodes start with its Python, which can import torch.
# pip installs only what the project needs; the project itself is colcon's to install.
COPY --chown=ubuntu:ubuntu . .
# hadolint ignore=DL3013
RUN pip install --no-cache-dir --constraint tools/jazzy_constraints.txt ".[robot,sweep,report,bags,view,test]" \
    && pip uninstall --yes arl-disentangle \
    && . /opt/ros/jazzy/setup.bash \
    && python -m colcon build

WORKDIR /home/ubuntu
ENTRYPOINT ["/opt/arl/docker/entrypoint.sh"]
CMD ["ros2", "launch", "iiwa_bringup", "train_sim.launch.py"]
