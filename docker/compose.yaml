# On the server:  docker compose -f docker/compose.yaml up server
# On each robot:  ROBOT=robot_a docker compose -f docker/compose.yaml up agent

name: cogs

x-node: &node
  network_mode: host
  environment:
    ROS_DOMAIN_ID: ${ROS_DOMAIN_ID:-0}
    ROS_STATIC_PEERS:
  stop_signal: SIGINT
  stop_grace_period: 3m  # to send and save

services:
  server:
    <<: *node
    build:
      context: ..
      dockerfile: docker/server.Dockerfile
    gpus: all
    volumes:
      - ../cogs-maps:/data/cogs-maps
      - ../config:/opt/cogs/install/cogs_bringup/share/cogs_bringup/config:ro

  agent:
    <<: *node
    build:
      context: ..
      dockerfile: docker/agent.Dockerfile
    command: ros2 launch cogs_bringup robot.launch.py ${ROBOT:+robot:=$ROBOT}
    # The driver needs the camera's USB, video and IMU devices, whose numbers change.
    privileged: true
    volumes:
      - /dev:/dev
      - outbox:/root/.ros/cogs  # unsent keyframes outlive the container
      - ../config:/opt/cogs/install/cogs_bringup/share/cogs_bringup/config:ro

volumes:
  outbox:
