import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from arl_common.errors import InputError


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("settings", [{}, {"observation": "joints"}, {"pose_error": 5, "shield": True}])
def test_gymnasium_accepts_the_environment(settings):
    check_env(gymnasium.make("Rade-v0", **settings).unwrapped, skip_render_check=True)


def test_the_vector_environment_equals_single_ones_side_by_side(scene):
    start = {"start": scene.starts["train"][0]}
    scene = scene.model_copy(update={"starts": {"train": [start["start"]]}})
    native = gymnasium.make_vec("Rade-v0", 8, scene=scene, horizon=3)
    stacked = gymnasium.make_vec("Rade-v0", 8, vectorization_mode="sync", scene=scene, horizon=3)
    assert native.unwrapped.__class__.__name__ == "RadeVectorEnv"
    np.testing.assert_array_equal(native.reset(options=start)[0], stacked.reset(options=start)[0])
    native.action_space.seed(0)
    endings = np.zeros(2)
    for _ in range(100):
        actions = native.action_space.sample()
        ours, theirs = native.step(actions)[:4], stacked.step(actions)[:4]
        for a, b in zip(ours, theirs, strict=True):
            np.testing.assert_array_equal(a, b)
        assert native.observation_space.contains(ours[0])
        endings += ours[2].sum(), ours[3].sum()
    assert endings.all()


def test_nothing_of_a_collision_is_left_after_a_reset():
    env = gymnasium.make("Rade-v0", step=0.4)
    fresh, _ = env.reset(seed=0)
    *_, terminated, _, info = env.step(np.float32([0, -1, 0, 0, 0, 0, 0]))
    assert (terminated, info["outcome"], info["contact"]) == (True, "collision", ("held object", "fixed object"))
    env.reset(seed=0)
    observation, *_, info = env.step(np.zeros(7, np.float32))
    assert (info["outcome"], info["contact"]) == ("running", None)
    np.testing.assert_array_equal(observation, fresh)


def test_a_misspelt_setting_is_named():
    with pytest.raises(InputError, match="did you mean 'reward'"):
        gymnasium.make("Rade-v0", rewards="sparse")


def test_stable_baselines3_trains_on_it_unmodified():
    from stable_baselines3 import SAC
    from stable_baselines3.common.env_checker import check_env

    check_env(gymnasium.make("Rade-v0").unwrapped)
    model = SAC("MlpPolicy", "rade_sim:Rade-v0", batch_size=32, policy_kwargs={"net_arch": [32]}, seed=0)
    before = model.actor.mu.weight.detach().clone()
    model.learn(300)
    assert model.ep_success_buffer
    assert model.actor.mu.weight.isfinite().all()
    assert not model.actor.mu.weight.equal(before)
