"""Reports of bundles: `kinds` and `pictures` say what to show, and `render` shows it."""
