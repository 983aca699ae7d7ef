"""Shaders that eltc schedules by hand: what each thread loads, computes and stores."""
