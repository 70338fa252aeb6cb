"""Builds the relocatable archive and the wheel. docs/install.md describes both."""
