# Passes a hook's event to the installed mdos. The host's shell reads this file, so $PPID is the
# host. Whatever goes wrong, the host goes on.

export MDOS_HOST_PID=$PPID
host=claude
if [ "${PLUGIN_ROOT-}" = "$CLAUDE_PLUGIN_ROOT" ]; then # Only Codex sets both.
    host=codex
fi

call_mdos() {
    python=$(cat "${XDG_STATE_HOME:-$HOME/.local/state}/mdos/python" 2>/dev/null)
    if [ -x "$python" ]; then
        "$python" -EPm mdos hook "$host" plugin
    else
        mdos hook "$host" plugin
    fi
}

in_workspace() {
    folder=$PWD
    until [ -f "$folder/.mdos/SOUL.md" ] || [ -f "$folder/WORKFLOWS/verify.md" ]; do
        [ -n "$folder" ] || return
        folder=${folder%/*}
    done
}

starts_session() {
    grep '"hook_event_name": *"SessionStart"' | grep -qv '"source": *"compact"'
}

if call_mdos; then
    exit 0
elif in_workspace && starts_session; then
    echo '{"systemMessage": "mdos: the hooks cannot start mdos, so turns are not tested and cannot be undone. Install it, then run: mdos approve --settings"}'
else
    echo '{}'
fi
