"""The networks and their loss, in Keras. Input is RGB in 0...1; outputs are raw logits."""
