# The app for `mdos chat slack`. Set SLACK_BOT_TOKEN to its bot token (xoxb-), and SLACK_APP_TOKEN
# to an app-level token (xapp-) with connections:write. It hears direct messages and mentions.
display_information: {name: mdos}
features:
  bot_user: {display_name: mdos}
  app_home: {messages_tab_enabled: true, messages_tab_read_only_enabled: false}
oauth_config:
  scopes: {bot: ["chat:write", "im:history", "app_mentions:read"]}
settings:
  socket_mode_enabled: true
  interactivity: {is_enabled: true}
  event_subscriptions: {bot_events: [message.im, app_mention]}
