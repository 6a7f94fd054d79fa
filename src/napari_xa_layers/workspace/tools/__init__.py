"""The tools, and the commands that go with them. Call their methods as queued actions."""
