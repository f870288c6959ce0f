//! The runner against the forges as they really are: their tokens, their CI and their branch rules.
