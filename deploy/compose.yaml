# docker compose -f deploy/compose.yaml up cortimap       (or cortimap-cuda, after building cortimap)
x-service: &service
  # On the host's loopback, so that a container is no more open than the plain service.
  network_mode: host
  restart: unless-stopped
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 30s
  # The whole bus and every USB device number, because a camera that is plugged in again gets a new one.
  device_cgroup_rules: ["c 189:* rw"]
  volumes:
    - /dev/bus/usb:/dev/bus/usb
    # XIMEA's producer, its Python module (copy it to /opt/XIMEA/python/ximea), and the library that both load.
    - /opt/XIMEA:/opt/XIMEA:ro
    - /usr/lib/libm3api.so.2:/usr/lib/libm3api.so.2:ro
    # The settings and the model.
    - /etc/cortimap:/etc/cortimap:ro
    - data:/var/lib/cortimap
  environment:
    - CORTIMAP_WATCH_TOKEN
    - CORTIMAP_CONTROL_TOKEN

services:
  cortimap:
    <<: *service
    image: cortimap
    build: { context: .., dockerfile: deploy/Dockerfile }

  cortimap-cuda:
    <<: *service
    profiles: [cuda]
    image: cortimap:cuda
    build: { context: .., dockerfile: deploy/Dockerfile.cuda }
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: 1, capabilities: [gpu] }]

volumes:
  data:
