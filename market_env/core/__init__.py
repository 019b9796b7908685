"""What every part of the engine rests on: values, seats, money and units."""
