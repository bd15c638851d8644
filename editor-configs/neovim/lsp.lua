-- Sayso's prompts as popups, and help with its config.yaml. Needs Neovim 0.11.
local sayso = { name = "sayso", cmd = { "sayso", "lsp" } }

-- Started at once and attached to nothing, so that prompts arrive whatever is being edited.
vim.lsp.start(sayso, { attach = false })

vim.api.nvim_create_autocmd({ "BufReadPost", "BufNewFile" }, {
  pattern = "config.yaml",
  callback = function(event)
    vim.lsp.start(sayso, { bufnr = event.buf })
  end,
})
