# VS Code as code-server. Its Node.js type-checks and builds the extension, and runs acpx.
from_debian chromium-headless-shell
from_conda code-server=4.114.0
(
    PATH=$PROGRAMS/code-server/bin:$PATH
    npm run --silent --prefix editor-configs/vscode vsix
    [ -x "$PROGRAMS/code-server/bin/acpx" ] ||
        npm install --silent --ignore-scripts --global --prefix "$PROGRAMS/code-server" acpx@0.19.1
)
