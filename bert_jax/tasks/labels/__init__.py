"""Class labels: what a cell says, and how names meet between files and models."""
