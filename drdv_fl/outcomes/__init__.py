"""The kinds of outcome. Each says how a party's labels are scaled, and how much information they carry."""
