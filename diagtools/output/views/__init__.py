"""Terminal text, Markdown, HTML and figures. They draw, and decide nothing."""
