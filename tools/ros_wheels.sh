# shellcheck shell=bash
# All that the ros-jazzy-* wheels need to work in the pixi environment. Sourced by ./run.

export AMENT_PREFIX_PATH=$CONDA_PREFIX CMAKE_PREFIX_PATH=$CONDA_PREFIX ROS_DISTRO=jazzy ROS_VERSION=2 ROS_PYTHON_VERSION=3
export PYTHONNOUSERSITE=1

# Unless this is done for them, the wheels start every Python twice to set the library path.
LD_LIBRARY_PATH=$(printf '%s:' "$CONDA_PREFIX"/lib/python3.11/site-packages/ros_*.libs)$CONDA_PREFIX/lib
export LD_LIBRARY_PATH _ROS_WHEELS_BOOTSTRAP_COMPLETE=1

# Their CMake files name the Python and the libraries of the machine that built them.
mend_ros_wheels() {
  { grep -rlZE --include='*.cmake' '/opt/python/cp311|lttng-ust;|/usr/lib64/libtinyxml2' "$CONDA_PREFIX/share" || true; } |
    xargs -0r sed -i -e "s|/opt/python/cp311-cp311|$CONDA_PREFIX|g" -e 's|lttng-ust;||' -e 's|/usr/lib64/libtinyxml2.so;||'
}
