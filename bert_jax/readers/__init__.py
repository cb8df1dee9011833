"""From users' files to documents and inputs."""
