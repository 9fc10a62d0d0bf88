"""Trees, boosters and the members of ensembles."""
