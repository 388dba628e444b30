"""HTCondor ClassAds: the forms that they are written in, and their expressions."""
