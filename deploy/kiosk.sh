#!/bin/sh
# Shows the console full screen, and again if the browser ends. Start it from the desktop's autostart.
set -u
address=${1:-http://127.0.0.1:8000}
browser=${BROWSER:-chromium}

# The screen must not blank during an operation.
[ -n "${DISPLAY:-}" ] && command -v xset >/dev/null && xset s off -dpms

while true; do
  # The browser's own error page would not try again.
  until curl --fail --silent --output /dev/null "$address/healthz"; do sleep 1; done
  "$browser" --kiosk --incognito --no-first-run --noerrdialogs --disable-pinch \
    --overscroll-history-navigation=0 --disable-background-networking "$address"
  sleep 1
done
