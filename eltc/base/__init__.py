"""What every layer uses: errors, limits, element types, symbolic sizes, signatures and layouts."""
