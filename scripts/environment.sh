# Sourced by the other scripts. Sets $root, and defines `use_environment [EXTRA]`, which makes
# .venv in the checkout, installs the project and that extra into it, and puts it on the PATH.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# Or else every command would compile its modules again, which an installed one never does.
unset PYTHONDONTWRITEBYTECODE

use_environment() {
  local venv=$root/.venv extra=${1:-all} sources
  [ -x "$venv/bin/pip" ] || "${PYTHON:-python3}" -m venv "$venv"
  export PATH=$venv/bin:$PATH
  # Python files are used in place, so only a change to the build calls for another install.
  sources=$(cd "$root" && find pyproject.toml setup.py runtime/backends/cpu/csrc -type f | sort | xargs cat | cksum)
  # The extra `dev` has all but the GPU's.
  [[ $extra == *gpu* || $(cat "$venv/installed-dev" 2>/dev/null) != "$sources" ]] || extra=dev
  if [ "$(cat "$venv/installed-$extra" 2>/dev/null)" != "$sources" ] || ! compgen -G "$root/runtime/backends/cpu/*.so" >/dev/null; then
    echo "Installing onmt[$extra] into $venv" >&2
    rm -f "$root"/runtime/backends/cpu/*.so  # A build for one version of Python would hide the new one.
    pip install --quiet --no-compile --editable "$root[$extra]" >&2
    echo "$sources" >"$venv/installed-$extra"
  fi
}
