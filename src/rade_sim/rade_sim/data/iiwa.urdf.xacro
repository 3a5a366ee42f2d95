<?xml version="1.0"?>
<!-- The arm, the gripper and the held object of `scene`, a file that rade_sim.description writes. The joints' axes and offsets
     are those of rade_sim.robot.model, and the collision shapes are the capsules of the swept check.
     With held:=false the held object has none, for a planner that attaches it itself. -->
<robot name="iiwa" xmlns:xacro="http://www.ros.org/wiki/xacro">
  <xacro:arg name="held" default="true"/>
  <xacro:property name="scene" value="${xacro.load_yaml(xacro.arg('scene'))}"/>
  <xacro:property name="arm" value="${xacro.load_yaml('arms.yaml')[scene.robot.model]}"/>
  <xacro:property name="lengths" value="${scene.robot.lengths}"/>
  <xacro:property name="tube" value="0.066"/>
  <xacro:property name="colours" value="${dict(silver='0.78 0.79 0.81', orange='1 0.42 0.04', dark='0.16 0.16 0.18', blue='0.15 0.35 0.85')}"/>

  <!-- `tag` is visual or collision; only a visual has a colour. -->
  <xacro:macro name="part" params="xyz rpy:=${[0,0,0]} tag:=^|visual colour:=^|silver *geometry">
    <xacro:element xacro:name="${tag}">
      <origin xyz="${xyz[0]} ${xyz[1]} ${xyz[2]}" rpy="${rpy[0]} ${rpy[1]} ${rpy[2]}"/>
      <geometry><xacro:insert_block name="geometry"/></geometry>
      <xacro:if value="${tag == 'visual'}">
        <material name="${colour}"><color rgba="${colours[colour]} 1"/></material>
      </xacro:if>
    </xacro:element>
  </xacro:macro>

  <xacro:macro name="rod" params="a b radius colour:=^|silver">
    <xacro:property name="d" value="${[float(b[0]) - float(a[0]), float(b[1]) - float(a[1]), float(b[2]) - float(a[2])]}"/>
    <xacro:if value="${hypot(*d) > 0}">
      <xacro:part xyz="${[float(a[0]) + d[0] / 2, float(a[1]) + d[1] / 2, float(a[2]) + d[2] / 2]}"
                  rpy="${[0, atan2(hypot(d[0], d[1]), d[2]), atan2(d[1], d[0])]}">
        <cylinder radius="${radius}" length="${hypot(*d)}"/>
      </xacro:part>
    </xacro:if>
  </xacro:macro>

  <!-- A chain of capsules. It recurses by halves, so a long wire is no deep recursion. -->
  <xacro:macro name="wire" params="points radius tag:=^|visual colour:=^|silver first:=true">
    <xacro:if value="${first}"><xacro:part xyz="${points[0]}"><sphere radius="${radius}"/></xacro:part></xacro:if>
    <xacro:if value="${len(points) == 2}">
      <xacro:rod a="${points[0]}" b="${points[1]}" radius="${radius}"/>
      <xacro:part xyz="${points[1]}"><sphere radius="${radius}"/></xacro:part>
    </xacro:if>
    <xacro:if value="${len(points) > 2}">
      <xacro:wire points="${points[:len(points) // 2 + 1]}" radius="${radius}" first="false"/>
      <xacro:wire points="${points[len(points) // 2:]}" radius="${radius}" first="false"/>
    </xacro:if>
  </xacro:macro>

  <xacro:macro name="solids" params="shapes tag colour:=blue">
    <xacro:if value="${len(shapes) == 1}">
      <xacro:if value="${'wire' in shapes[0]}">
        <xacro:wire points="${shapes[0]['wire']['points']}" radius="${shapes[0]['wire']['radius']}"/>
      </xacro:if>
      <xacro:if value="${'mesh' in shapes[0]}">
        <xacro:part xyz="${[0, 0, 0]}"><mesh filename="${shapes[0]['mesh']}"/></xacro:part>
      </xacro:if>
    </xacro:if>
    <xacro:if value="${len(shapes) > 1}">
      <xacro:solids shapes="${shapes[:len(shapes) // 2]}" tag="${tag}"/>
      <xacro:solids shapes="${shapes[len(shapes) // 2:]}" tag="${tag}"/>
    </xacro:if>
  </xacro:macro>

  <!-- The inertia of a solid tube that runs along z from 0 to `length`. -->
  <xacro:macro name="mass" params="kg length">
    <inertial>
      <origin xyz="0 0 ${length / 2}"/>
      <mass value="${kg}"/>
      <inertia ixx="${kg * (3 * tube**2 + length**2) / 12}" iyy="${kg * (3 * tube**2 + length**2) / 12}"
               izz="${kg * tube**2 / 2}" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </xacro:macro>

  <!-- Half of a bending joint: a tube `length` long that swings to one side into a round housing. -->
  <xacro:macro name="housing" params="length side radius:=${tube}">
    <xacro:rod a="${[0, 0, length]}" b="${[0, 0, 0.6 * length]}" radius="${radius}"/>
    <xacro:wire points="${[[0, 0, 0.6 * length], [0, 0.55 * side * radius, 0]]}" radius="${radius}"/>
    <xacro:rod a="${[0, 0, 0]}" b="${[0, 1.42 * side * radius, 0]}" radius="${0.72 * radius}" colour="orange"/>
  </xacro:macro>

  <xacro:macro name="axis" params="n">
    <joint name="A${n}" type="revolute">
      <parent link="link_${n - 1}"/>
      <child link="link_${n}"/>
      <origin xyz="0 0 ${scene.robot.offsets[n - 1]}"/>
      <axis xyz="${scene.robot.axes[n - 1]}"/>
      <limit lower="${-radians(arm.limits_deg[n - 1])}" upper="${radians(arm.limits_deg[n - 1])}"
             velocity="${radians(arm.speeds_deg[n - 1])}" effort="${arm.torques[n - 1]}"/>
    </joint>
  </xacro:macro>

  <xacro:macro name="envelope" params="k">
    <xacro:wire points="${[[0, 0, 0], [0, 0, lengths[k]]]}" radius="${arm.radii[k]}" tag="collision"/>
  </xacro:macro>

  <!-- Links 2k + 1 and 2k + 2, which meet at the shoulder (k = 0), the elbow or the wrist. -->
  <xacro:macro name="bend" params="k side radius:=${tube}">
    <xacro:property name="above" value="${lengths[k + 1] * (0.5 if k != 2 else 0.7)}"/>
    <xacro:axis n="${2 * k + 1}"/>
    <link name="link_${2 * k + 1}">
      <xacro:mass kg="${arm.masses[2 * k + 1]}" length="${-lengths[k] / 2}"/>
      <xacro:housing length="${-lengths[k] / 2}" side="${-side}" radius="${radius}"/>
      <xacro:rod a="${[0, 0, -lengths[k] / 2 - 0.012]}" b="${[0, 0, -lengths[k] / 2 + 0.012]}" radius="${tube + 0.003}" colour="orange"/>
    </link>
    <xacro:axis n="${2 * k + 2}"/>
    <link name="link_${2 * k + 2}">
      <xacro:mass kg="${arm.masses[2 * k + 2]}" length="${above}"/>
      <xacro:housing length="${above}" side="${side}" radius="${radius}"/>
      <xacro:envelope k="${k + 1}"/>
    </link>
  </xacro:macro>

  <link name="world"/>
  <joint name="mount" type="fixed"><parent link="world"/><child link="link_0"/></joint>
  <link name="link_0">
    <xacro:mass kg="${arm.masses[0]}" length="${lengths[0] / 2}"/>
    <xacro:rod a="${[0, 0, 0]}" b="${[0, 0, 0.02]}" radius="${arm.radii[0] - 0.02}" colour="dark"/>
    <xacro:rod a="${[0, 0, 0]}" b="${[0, 0, 0.1]}" radius="${arm.radii[0] - 0.045}"/>
    <xacro:rod a="${[0, 0, 0]}" b="${[0, 0, lengths[0] / 2]}" radius="${tube + 0.008}"/>
    <xacro:envelope k="0"/>
  </link>
  <xacro:bend k="0" side="1"/>
  <xacro:bend k="1" side="-1"/>
  <xacro:bend k="2" side="1" radius="0.056"/>

  <xacro:axis n="7"/>
  <link name="link_7">
    <xacro:mass kg="${arm.masses[7]}" length="${-0.3 * lengths[3]}"/>
    <xacro:rod a="${[0, 0, -0.3 * lengths[3]]}" b="${[0, 0, 0]}" radius="0.046"/>
  </link>

  <!-- A closed SAKE EZGripper: 0.4 kg, a palm of 87 x 82 x 75 mm, and 182 mm to the fingertips. -->
  <joint name="flange" type="fixed"><parent link="link_7"/><child link="gripper"/></joint>
  <link name="gripper">
    <xacro:mass kg="0.4" length="0.15"/>
    <xacro:part xyz="${[0, 0, 0.0435]}" colour="dark"><box size="0.082 0.075 0.087"/></xacro:part>
    <xacro:wire points="${[[0.03, 0, 0.08], [0.033, 0, 0.13], [0.014, 0, 0.174]]}" radius="0.009" colour="dark"/>
    <xacro:wire points="${[[-0.03, 0, 0.08], [-0.033, 0, 0.13], [-0.014, 0, 0.174]]}" radius="0.009" colour="dark"/>
    <xacro:solids shapes="${scene.robot.gripper}" tag="collision"/>
  </link>

  <joint name="grasp" type="fixed"><parent link="gripper"/><child link="held_object"/></joint>
  <link name="held_object">
    <xacro:solids shapes="${scene.held.shapes}" tag="visual"/>
    <xacro:if value="$(arg held)"><xacro:solids shapes="${scene.held.shapes}" tag="collision"/></xacro:if>
  </link>
</robot>
