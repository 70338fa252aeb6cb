# shellcheck shell=bash
# Sourced by the project's scripts: creates conda environments in the user's cache folder.

LAYERTAP_CACHE=${LAYERTAP_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/layertap}

die() {
  echo "layertap: $*" >&2
  exit 1
}

# Prints the folder of the environment that the file $1 describes. It is named after the file's
# content, so a changed pin never reuses an old environment.
environment_prefix() {
  echo "$LAYERTAP_CACHE/$(basename "$1" .yml)-$(grep -v '^#' "$1" | sha256sum | cut -c1-12)"
}

# Prints that folder, after creating the environment if need be.
ensure_environment() {
  local file=$1 prefix tool
  prefix=$(environment_prefix "$file")
  if [[ ! -e $prefix/.complete ]]; then
    tool=$(command -v micromamba || command -v mamba || command -v conda ||
      command -v "${MAMBA_EXE:-${CONDA_EXE:-micromamba}}") ||
      die "micromamba, mamba or conda is needed: see https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html"
    mkdir -p "$LAYERTAP_CACHE" || die "cannot create $LAYERTAP_CACHE: set LAYERTAP_CACHE to a writable folder"
    (
      flock 9
      [[ -e $prefix/.complete ]] && exit 0
      echo "layertap: installing $(basename "$file") into $prefix (once)" >&2
      rm -rf "$prefix"
      "$tool" env create --yes --prefix "$prefix" --file "$file" >"$prefix.log" 2>&1 ||
        die "$(basename "$tool") could not install $file: $(tail -n 20 "$prefix.log")"
      touch "$prefix/.complete"
    ) 9>"$prefix.lock" </dev/null || exit 1
  fi
  echo "$prefix"
}
