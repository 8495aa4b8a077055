"""How runs scatter about their mean. `choice.choose` picks a likelihood from the runs."""
