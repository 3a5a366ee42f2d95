# MoveIt's pipeline. The robot description and the joint limits are added from the scene and rade_sim's arms.yaml.
# The arm node times every move itself, so no adapter does.
planning_pipelines:
  pipeline_names: [ompl]
ompl:
  planning_plugins: [ompl_interface/OMPLPlanner]
  request_adapters:
    - default_planning_request_adapters/CheckStartStateBounds
    - default_planning_request_adapters/CheckStartStateCollision
  planner_configs:
    connect: {type: "geometric::RRTConnect", range: 0.4}
  arm:
    default_planner_config: connect
    planner_configs: [connect]
    longest_valid_segment_fraction: 0.0004  # about 15 mrad, summed over the joints
plan_request_params:
  planning_pipeline: ompl
  planner_id: connect
  planning_attempts: 1
  max_velocity_scaling_factor: 0.1
  max_acceleration_scaling_factor: 0.1
