"""The types of `model.json`, at the current format version. Changing one takes a migration.

They are kept apart from the types that the code works with, so that those can change freely. Their meaning is
documented on their namesakes in `schema` and `columns`. A file may have been edited, so all are validated.
"""
