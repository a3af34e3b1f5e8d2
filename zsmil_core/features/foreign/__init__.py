"""Other tools' feature files, recognised by what they hold."""
