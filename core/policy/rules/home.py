"""What is known to be readable among the home folder's hidden entries. All the others are private.

The paths start at the home folder, and are in small letters.
"""

from core.policy.rules.programs import names


def _inside(folders: str, entries: str) -> frozenset[str]:
    return frozenset(f"{folder}/{entry}" for folder in folders.split() for entry in entries.split())


# The entries that count as hidden begin like this. The last three are macOS's, Windows's and Ubuntu's.
HIDDEN = (".", "library/", "appdata/", "ntuser.", "snap/")
# Everybody can read these, so a link into one of them leads to nothing private.
PUBLIC_FOLDERS = ("/bin", "/gnu", "/lib", "/nix", "/usr")

_TOOLCHAINS = (
    names(
        ".local/bin .local/lib .local/lib64 .local/libexec .local/include .local/pipx .local/go .pyenv .nvm "
        ".fnm .volta .nodenv .n .rbenv .rvm .rubies .goenv .gvm .jenv .jdks .sdkman .asdf .rustup .ghcup "
        ".opam .elan .juliaup .plenv .phpenv .tfenv .swiftly .konan .rye .virtualenvs .venv .venvs "
        ".linuxbrew .nix-profile .guix-profile .npm-global .npm-packages .node-gyp .node_modules .miniconda3 "
        ".miniforge3 .local/state/fnm_multishells .local/state/nix .local/state/mise library/python "
        "library/pnpm library/developer library/java library/android library/fonts .fonts .terminfo "
        "appdata/local/programs appdata/roaming/npm appdata/roaming/nvm appdata/roaming/python "
        "appdata/roaming/uv/python appdata/local/temp .vscode/extensions .vscode-server/extensions"
    )
    | _inside(
        ".local/share",
        "uv/python uv/tools pipx virtualenv virtualenvs pypoetry hatch pdm/python mamba fnm nvm pnpm mise "
        "gem coursier jupyter/kernels nvim/mason nvim/lazy nvim/site zed/languages zed/node fonts man",
    )
    | {f"library/application support/{name}" for name in ("fnm", "pipx", "pypoetry/venv", "virtualenv")}
    | _inside(".config", "nvm yarn/global composer/vendor")
    | _inside(".conda .mamba .micromamba .pixi", "bin envs pkgs environments.txt")
    | _inside(".cargo", "bin env registry git .crates.toml .crates2.json .global-cache .package-cache")
    | _inside(".bun .deno .yarn", "bin install berry")
    | _inside(".dotnet", "dotnet host packs sdk sdk-manifests shared templates tools")
)
_DOWNLOADS = (
    names(
        ".pnpm-store .m2/repository .m2/wrapper .nuget/packages .ivy2/cache .ivy2/local .sbt/boot .gem/ruby "
        ".gem/specs .cabal/packages .cabal/store .stack/programs .stack/snapshots .stack/pantry "
        ".hex/packages .mix/archives .pub-cache/hosted .pub-cache/git .composer/vendor .composer/cache "
        ".conan2/p .ccache .terraform.d/plugin-cache"
    )
    | _inside(".npm", "_cacache _npx _prebuilds")
    | _inside(".gradle", "caches wrapper jdks native")
    | _inside(".julia", "artifacts compiled environments juliaup packages registries")
    | _inside(
        ".cache library/caches appdata/local",
        "uv pip pipx pypoetry pdm pre-commit prek pyright-python rattler node node-gyp npm-cache pnpm yarn "
        "typescript deno go-build golangci-lint gopls staticcheck ccache sccache zig bazel bazelisk coursier "
        "composer mise nix ms-playwright cypress puppeteer selenium electron prisma torch huggingface/hub "
        "huggingface/datasets matplotlib fontconfig",
    )
)
FOR_AGENTS = names(".agents .claude/plans .claude/shell-snapshots .codex/tmp") | _inside(
    ".claude .codex .gemini .qwen .copilot .cursor .config/opencode .config/goose .pi/agent",
    "skills plugins extensions agents commands prompts rules agents.md claude.md gemini.md qwen.md",
)
# A regular expression for the instructions that an agent keeps among its transcripts.
AGENTS_NOTES = r"\.claude/projects/[^/]+/memory/"
_PLAIN_SETTINGS = names(
    ".gitignore .gitignore_global .gitattributes .editorconfig .tool-versions .nvmrc .node-version .ignore "
    ".python-version .ruby-version .ripgreprc .config/git/ignore .config/git/attributes .config/ruff"
)
READABLE = _TOOLCHAINS | _DOWNLOADS | FOR_AGENTS | _PLAIN_SETTINGS

# Tools need the settings in these files, which may hold credentials too.
SETTINGS = names(
    ".gitconfig .gitconfig.local .config/git/config .npmrc .yarnrc .yarnrc.yml .bunfig.toml .config/pnpm/rc "
    ".config/pnpm/config.yaml .pip/pip.conf .config/pip/pip.conf .config/uv/uv.toml .condarc .mambarc "
    ".config/pypoetry/config.toml .cargo/config .cargo/config.toml .config/go/env .gemrc .bundle/config "
    ".m2/settings.xml .m2/toolchains.xml .gradle/gradle.properties .nuget/nuget/nuget.config "
    ".config/mise/config.toml library/preferences/pnpm/rc"
) | {f"library/application support/{name}" for name in ("pip/pip.conf", "go/env")}

# The variables that move one of the folders above. What is readable in it moves along.
MOVED_BY = {
    "XDG_DATA_HOME": ".local/share",
    "XDG_CACHE_HOME": ".cache",
    "CARGO_HOME": ".cargo",
    "GRADLE_USER_HOME": ".gradle",
    "npm_config_cache": ".npm",
    "CODEX_HOME": ".codex",
    "CLAUDE_CONFIG_DIR": ".claude",
}
# The variables that say where a toolchain, its libraries or its downloads are.
TOOLCHAIN_VARIABLES = names(
    "VIRTUAL_ENV CONDA_PREFIX MAMBA_ROOT_PREFIX PYENV_ROOT PYTHONPATH PYTHONUSERBASE PIPX_HOME WORKON_HOME "
    "UV_PYTHON_INSTALL_DIR UV_TOOL_DIR UV_CACHE_DIR NVM_DIR FNM_DIR VOLTA_HOME N_PREFIX PNPM_HOME NODE_PATH "
    "BUN_INSTALL DENO_DIR RUSTUP_HOME GOROOT GOPATH GOMODCACHE GOCACHE JAVA_HOME SDKMAN_DIR ANDROID_HOME "
    "DOTNET_ROOT RBENV_ROOT GEM_HOME GEM_PATH PERL5LIB ASDF_DIR ASDF_DATA_DIR MISE_DATA_DIR LD_LIBRARY_PATH "
    "PKG_CONFIG_PATH PLAYWRIGHT_BROWSERS_PATH"
)
# What belongs to the toolchain, in a folder where a tool may keep its login too.
TOOLCHAIN_PARTS = names(
    "bin sbin shims lib lib64 libexec include share src pkg versions installs toolchains envs node_modules "
    "site-packages pyvenv.cfg go.env"
)
