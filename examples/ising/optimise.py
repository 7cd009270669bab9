"""Finds the temperature at which the magnetisation falls to 0.7. Each round's points come from the last answers."""

import muster

TARGET = 0.7
POINTS_PER_ROUND = 4

project = muster.connect()
low, high = 1.5, 3.5
while high - low > 0.1:
    step = (high - low) / (POINTS_PER_ROUND + 1)
    points = [{"temperature": round(low + step * point, 4)} for point in range(1, POINTS_PER_ROUND + 1)]
    batch = project.submit("ising", table=points, args="compute --temperature {temperature}", stdout="answer")
    answers = {task.params["temperature"]: float(task.outputs["answer"].read_text()) for task in batch.as_completed()}
    high = min((temperature for temperature, answer in answers.items() if answer < TARGET), default=high)
    low = max((temperature for temperature in answers if temperature < high), default=low)
    print(f"The temperature is between {low} and {high}.")
