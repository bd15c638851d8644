# The official SDK, for the schema that the tests check every frame against.
command -v npm >/dev/null || from_conda nodejs=22
export ACP_SCHEMA=$PROGRAMS/acp-sdk/node_modules/@agentclientprotocol/sdk/schema/v1/schema.json
[ -f "$ACP_SCHEMA" ] ||
    npm install --silent --ignore-scripts --prefix "$PROGRAMS/acp-sdk" @agentclientprotocol/sdk@2.12.1
