-- Sayso as CodeCompanion's chat agent. If you already call setup(), merge this into that call.
local command = { "sayso", "acp" }

require("codecompanion").setup({
  interactions = { chat = { adapter = "sayso" } },
  adapters = {
    acp = {
      sayso = function()
        return {
          type = "acp",
          name = "sayso",
          formatted_name = "Sayso",
          commands = { default = command },
          roles = { user = "user", llm = "assistant" },
          opts = {},
          defaults = { mcpServers = {} },
          parameters = {
            protocolVersion = 1,
            -- Sayso goes by this name to word its prompts for CodeCompanion.
            clientInfo = { name = "CodeCompanion.nvim", version = "1" },
            clientCapabilities = { fs = { readTextFile = true, writeTextFile = true } },
          },
          handlers = {
            -- Without this, CodeCompanion picks a wrapped agent's first login method, and stops if it fails.
            auth = function() return true end,
            form_messages = require("codecompanion.adapters.acp.helpers").form_messages,
          },
        }
      end,
    },
  },
})
