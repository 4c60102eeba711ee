# shellcheck shell=bash
# What the scripts here share. Each runs from the top of the checkout.
set -euo pipefail

checkout=$PWD
work=$(mktemp -d)
gateways=()

fail() { echo "FAIL: $*" >&2 && exit 1; }

# serve COMMAND... starts a gateway on a free port, and sets url.
serve() {
  local log=$work/gateway-${#gateways[@]}.log
  : >"$log"
  MAILOVER_LISTEN=127.0.0.1:0 "$@" >"$log" 2>&1 &
  gateways+=($!)
  for _ in {1..600}; do
    url=$(sed -n 's/.*msg=listening url=\([^ ]*\).*/\1/p' "$log")
    [ -z "$url" ] || return 0
    kill -0 $! 2>/dev/null || break
    sleep 0.1
  done
  fail "$* does not listen: $(<"$log")"
}

# stop ends the gateway that was started last, which must exit 0.
stop() {
  local pid=${gateways[-1]}
  unset 'gateways[-1]'
  kill "$pid"
  wait "$pid" || fail "the gateway exited $?"
}

# send PROGRAM KEY SUBJECT hands a message to the gateway at url, and waits until it is sent.
send() {
  MAILOVER_API_KEY=$2 "$1" send --url "$url" --from shop@example.com --to ann@example.com --subject "$3" --text Hello. --wait
}

# expect WHAT TEXT PART
expect() { [[ $2 == *"$3"* ]] || fail "$1 lacks \"$3\": $2"; }

clean_up() {
  for pid in "${gateways[@]}"; do
    kill "$pid" 2>/dev/null && wait "$pid" || true
  done
  cd "$checkout" && rm -rf "$work"
}
trap clean_up EXIT
