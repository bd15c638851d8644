display_information:
  name: Sayso
  description: Asks you before your coding agent does something risky
  background_color: "#1a7053"
features:
  bot_user:
    display_name: Sayso
    always_online: false
  app_home:
    home_tab_enabled: false
    messages_tab_enabled: true
    messages_tab_read_only_enabled: true
oauth_config:
  scopes:
    bot:
      - chat:write
settings:
  interactivity:
    is_enabled: true
  socket_mode_enabled: true
  org_deploy_enabled: false
  token_rotation_enabled: false
