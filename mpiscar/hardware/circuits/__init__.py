"""The circuits of a campaign: preparing states, amplifying noise, and fitting both to a device."""
