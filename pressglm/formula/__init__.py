"""From a formula and a data frame to arrays. All use of patsy is here."""
