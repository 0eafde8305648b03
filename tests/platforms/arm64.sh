#!/bin/bash
# Sets up an ARM64 Python with Gatescope's dependencies under QEMU, on Debian 12 for x86-64.
#
#     tests/platforms/arm64.sh FOLDER
#
# FOLDER/python is then an ARM64 interpreter that sees this checkout. Nothing outside FOLDER
# changes, so no root is needed. It takes apt-get, dpkg and uv.
set -euo pipefail

checkout=$(cd "$(dirname "$0")/../.." && pwd)
mkdir -p "${1:?name a folder to set up}"
folder=$(cd "$1" && pwd)

# unpack ARCHITECTURE TARGET PACKAGE...: Debian's packages with their dependencies, uninstalled.
unpack() {
    local state=$folder/apt-$1 target=$2
    local apt=(apt-get -qq -o "APT::Architecture=$1" -o "APT::Architectures=$1"
        -o "Dir::State=$state" -o "Dir::State::status=$state/status" -o "Dir::Cache=$state"
        -o Debug::NoLocking=1 -o APT::Install-Recommends=0)
    shift 2
    mkdir -p "$state"/{lists,archives}/partial "$target"
    touch "$state/status"
    "${apt[@]}" update
    "${apt[@]}" install --download-only --yes "$@"
    for package in "$state"/archives/*.deb; do dpkg --extract "$package" "$target"; done
}

unpack amd64 "$folder/qemu" qemu-user-static
unpack arm64 "$folder/root" python3.11 libstdc++6 libgomp1

# LiteRT crashes unless this describes an ARM processor. It is a Cortex-A76.
mkdir -p "$folder/root/proc"
cat > "$folder/root/proc/cpuinfo" <<END
processor	: 0
Features	: fp asimd atomics fphp asimdhp asimdrdm asimddp
CPU implementer	: 0x41
CPU architecture: 8
CPU variant	: 0x4
CPU part	: 0xd0b
CPU revision	: 1

END

# Qt is left out: its ARM64 wheels need a newer glibc than Debian 12 has.
python3 - "$checkout/pyproject.toml" > "$folder/requirements.txt" <<END
import sys, tomllib
with open(sys.argv[1], "rb") as file:
    needed = tomllib.load(file)["project"]["dependencies"]
print(*(line for line in needed if "qt" not in line.lower() and "PySide" not in line), sep="\n")
END
uv pip install --quiet --python-version 3.11 --python-platform aarch64-manylinux_2_36 \
    --only-binary :all: --target "$folder/site" \
    -c "$checkout/constraints.txt" -r "$folder/requirements.txt" pytest

# Child processes start sys.executable, so -0 makes that this script.
cat > "$folder/python" <<END
#!/bin/bash
export PYTHONHOME="$folder/root/usr" GATESCOPE_CACHE="$folder/cache"
export PYTHONPATH="$checkout/engine:$checkout/app:$checkout:$folder/site"
exec "$folder/qemu/usr/bin/qemu-aarch64-static" -L "$folder/root" -cpu cortex-a76 \\
    -0 "$folder/python" "$folder/root/usr/bin/python3.11" "\$@"
END
chmod +x "$folder/python"
"$folder/python" -c "import platform, ai_edge_litert as a; print('LiteRT', a.__version__, platform.machine())"
