# The CUDA server, with compiled kernels and the model inside. Build from the repository's root.
FROM nvidia/cuda:13.0.0-devel-ubuntu24.04
SHELL ["/bin/bash", "-o", "pipefail", "-c"]

ARG DEBIAN_FRONTEND=noninteractive
ADD --chmod=644 https://raw.githubusercontent.com/ros/rosdistro/master/ros.key /usr/share/keyrings/ros.gpg
RUN echo "deb [signed-by=/usr/share/keyrings/ros.gpg] http://packages.ros.org/ros2/ubuntu noble main" \
        > /etc/apt/sources.list.d/ros2.list \
    && apt-get update \
    && apt-get install -y --no-install-recommends \
        python3-colcon-common-extensions python3-dev python3-venv ros-jazzy-ros-base \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /opt/cogs
ENV PATH=/opt/venv/bin:$PATH
COPY constraints.txt .
RUN python3 -m venv --system-site-packages /opt/venv \
    && pip install --no-cache-dir --index-url https://download.pytorch.org/whl/cu130 \
        --requirement constraints.txt
COPY . .
RUN pip install --no-cache-dir --constraint constraints.txt '.[cuda]' \
    && . /opt/ros/jazzy/setup.bash \
    && colcon build --base-paths src --build-base /tmp/build

# No GPU is visible during a build, so the architectures are named. PTX serves later ones.
ARG TORCH_CUDA_ARCH_LIST="7.5;8.0;8.6;8.9;9.0;10.0;12.0+PTX"
ENV TORCH_CUDA_ARCH_LIST=$TORCH_CUDA_ARCH_LIST TORCH_EXTENSIONS_DIR=/opt/extensions HF_HOME=/opt/models
RUN MAX_JOBS=4 python -c "from gsplat.cuda._backend import _C; assert _C" \
    && docker/entrypoint.sh cogs setup

WORKDIR /data
ENTRYPOINT ["/opt/cogs/docker/entrypoint.sh"]
CMD ["ros2", "launch", "cogs_bringup", "server.launch.py"]
