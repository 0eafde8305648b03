#!/bin/bash
# Sets up a Windows Python with LiteRT under Wine, on Debian 12 for x86-64.
#
#     tests/platforms/windows.sh FOLDER
#
# FOLDER/python is then a Windows interpreter that sees this checkout. It takes Debian's wine and
# wine64, micromamba and uv. It has what the random layers need, and not the commands.
set -euo pipefail

checkout=$(cd "$(dirname "$0")/../.." && pwd)
mkdir -p "${1:?name a folder to set up}"
folder=$(cd "$1" && pwd)

micromamba create --quiet --yes --prefix "$folder/py" --platform win-64 -c conda-forge python=3.11
uv pip install --quiet --python-version 3.11 --python-platform windows --only-binary :all: \
    --target "$folder/site" -c "$checkout/constraints.txt" \
    ai-edge-litert cachetools jinja2 msgspec platformdirs pytest

# The C runtime must be the one that came with Python, and Python's streams must be pipes.
cat > "$folder/python" <<END
#!/bin/bash
set -o pipefail
unset DISPLAY PYTHONPYCACHEPREFIX
export WINEPREFIX="$folder/prefix" WINEDEBUG=-all
export WINEDLLOVERRIDES="ucrtbase,msvcp140,vcruntime140,vcruntime140_1=n,b;mscoree,mshtml="
export PYTHONPATH="Z:$checkout/engine;Z:$checkout;Z:$folder/site"
wine "$folder/py/python.exe" "\$@" 2>&1 < /dev/null | cat
END
chmod +x "$folder/python"
WINEPREFIX="$folder/prefix" WINEDEBUG=-all WINEDLLOVERRIDES="mscoree,mshtml=" \
    wine reg add 'HKCU\Software\Wine' /v Version /d win10 /f
"$folder/python" -c "import platform, ai_edge_litert as a; print('LiteRT', a.__version__, platform.system())"
