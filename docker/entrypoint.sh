#!/bin/bash
set -e
source /opt/cogs/install/setup.bash
exec "$@"
