#!/bin/sh
# Installs the Debian packages that a purpose needs: venv, window or test.
set -eu

window="libgl1 libegl1 libgl1-mesa-dri libglib2.0-0 libdbus-1-3 libfontconfig1 fonts-dejavu-core
  libxkbcommon-x11-0 libxcb-cursor0 libxcb-icccm4 libxcb-keysyms1 libxcb-shape0"
case "$1" in
  venv) wanted="python3-venv" ;;
  window) wanted="$window" ;;
  test) wanted="$window xvfb xauth dcmtk dicom3tools" ;;
esac

command -v apt-get >/dev/null || exit 0

# Newer releases renamed some packages; the old name is then among those provided.
present=$(dpkg-query -W -f '${db:Status-Status} ${Package} ${Provides}\n' | grep '^installed ')
missing=""
for package in $wanted; do
  echo "$present" | tr ' ,' '\n\n' | grep -qxF "$package" || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

echo "Installing system packages with apt-get:$missing"
as_root=""
if [ "$(id -u)" -ne 0 ]; then
  if ! command -v sudo >/dev/null; then
    echo "That needs root. Ask an administrator to run: apt-get install$missing" >&2
    exit 1
  fi
  as_root=sudo
fi
$as_root apt-get update -qq
# shellcheck disable=SC2086
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
