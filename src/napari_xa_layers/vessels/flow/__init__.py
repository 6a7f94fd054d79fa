"""What the pixels say of the agent's passage, in frames and pixels."""
