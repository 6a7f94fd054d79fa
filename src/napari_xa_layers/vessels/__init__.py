"""What the pixels say of vessels: their mask, their centrelines and the catheter's width."""
