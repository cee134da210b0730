"""What users write, tensor expressions and schedules, and its translation to loop IR."""
