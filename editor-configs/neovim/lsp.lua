-- Sayso's prompts as popups, and help with its config.yaml. Needs Neovim 0.11.
local sayso = { name = "sayso", cmd = { "sayso", "lsp" }, handlers = {} }

-- A popup waits for Normal mode, or text that you are typing could answer it.
sayso.handlers["window/showMessageRequest"] = function(...)
  local request = coroutine.running()
  while vim.api.nvim_get_mode().mode ~= "n" do
    vim.defer_fn(function()
      coroutine.resume(request)
    end, 200)
    coroutine.yield()
  end
  return vim.lsp.handlers["window/showMessageRequest"](...)
end

-- Started at once and attached to nothing, so that prompts arrive whatever is being edited.
vim.lsp.start(sayso, { attach = false })

vim.api.nvim_create_autocmd({ "BufReadPost", "BufNewFile" }, {
  pattern = "config.yaml",
  callback = function(event)
    vim.lsp.start(sayso, { bufnr = event.buf })
  end,
})
