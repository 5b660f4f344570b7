"""One file per attack. Each proposes images; none grades itself."""
