#!/bin/bash
set -e
source /opt/cogs/install/setup.bash
# Fast DDS's shared memory fails between users, so the host's nodes are reached by UDP alone.
export FASTRTPS_DEFAULT_PROFILES_FILE=/tmp/fastdds.xml
sed '/<userTransports>/,/<.userTransports>/{/shared_memory/d}' \
    /opt/cogs/src/cogs_core/ros/fastdds.xml > "$FASTRTPS_DEFAULT_PROFILES_FILE"
exec "$@"
