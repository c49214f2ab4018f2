# shellcheck shell=bash
# For the measurements that compare with PyTorch: installs it, builds millrace, and runs the caller's namesake.py.
# shellcheck source=../scripts/lib.sh
source "$(dirname "$0")/../scripts/lib.sh"

need_build_packages g++ python3-venv
venv=$root/.cache/bench/torch
[[ -x $venv/bin/pip ]] || python3 -m venv "$venv"
"$venv/bin/pip" install --quiet torch==2.16.0 transformers==5.27.1 sentence-transformers==6.3.0
build_millrace
cd "$caller_dir" || exit
exec "$venv/bin/python" "$root/bench/$(basename "$0").py" "$@"
