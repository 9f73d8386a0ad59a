"""Language-model backbones, LoRA and the packed forward pass."""
