;; Sayso in agent-shell.  Run `M-x agent-shell' and choose Sayso.
(defvar sayso-command '("sayso" "acp")
  "The program that runs Sayso, and its arguments.")

(with-eval-after-load 'agent-shell
  (add-to-list 'agent-shell-agent-configs
               (agent-shell-make-agent-config
                :identifier 'sayso
                :buffer-name "Sayso"
                :mode-line-name "Sayso"
                :shell-prompt "Sayso> "
                :shell-prompt-regexp "Sayso> "
                :client-maker (lambda (buffer)
                                (acp-make-client :command (car sayso-command)
                                                 :command-params (cdr sayso-command)
                                                 :context-buffer buffer)))))
