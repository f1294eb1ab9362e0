"""Ways to look at a fitted model: plots, the worked solution and the HTML page."""
